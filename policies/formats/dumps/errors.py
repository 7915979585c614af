"""Why a dump was refused."""

from policies.formats.errors import InputError

TRUNCATED = "the dump is truncated"
NOT_A_DUMP = "this is no Kubernetes object; write the dump with `kubectl get -o json` or `-o yaml`"


class DumpError(InputError):
    pass
