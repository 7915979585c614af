"""Files: the policy, dumps of a cluster, and descheduler's policies."""
