"""DeschedulerPolicies as text."""

import yaml

from policies.formats.descheduler.convert import convert
from tests.descheduler.generator import policy

PLAIN = """\
apiVersion: descheduler/v1alpha2
kind: DeschedulerPolicy
profiles:
  - name: default
    pluginConfig:
      - name: RemoveFailedPods
        args:
          reasons: [Evicted]
    plugins:
      deschedule:
        enabled: [RemoveFailedPods]
"""


def written(*profiles, **keys):
    """Each profile is a mapping from plugin names to their args."""
    return yaml.safe_dump(policy(*profiles, **keys), sort_keys=False)


def converted(text, **options):
    return convert(text.encode(), "policy.yaml", **options)


def noted(conversion, *words):
    return any(all(word in note for word in words) for note in conversion.notes)
