# Removes the build pods that a GitLab runner lost track of, and GitHub's runner pods once they are done.
apiVersion: podsweep.io/v1
kind: CleanupPolicy
namespaces: {include: [ci]}
owners:
  - group: actions.github.com
    kind: EphemeralRunner
    doneWhen: {field: status.phase, values: [Succeeded, Failed, Outdated]}
rules:
  # Set the age above the longest timeout of a job.
  - name: gitlab-abandoned
    when: &gitlab "!has(object.metadata.ownerReferences) && object.metadata.name.startsWith('runner-')"
    unprotect: [bare, localStorage]
    live: {age: 6h}
  - name: gitlab-ended
    when: *gitlab
    unprotect: [bare]
    finished: {after: 1h}
  - name: github
    ownerKinds: {include: [EphemeralRunner]}
    finished: {after: 1h}
