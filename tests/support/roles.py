"""What an RBAC role grants."""

WATCH = {"list", "watch"}
READ = {"get", *WATCH}


def verbs_of(role):
    """By GROUP/RESOURCE."""
    verbs = {}
    for rule in role["rules"]:
        for resource in rule["resources"]:
            verbs.setdefault(f"{rule['apiGroups'][0]}/{resource}", set()).update(rule["verbs"])
    return verbs
