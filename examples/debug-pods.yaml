# Removes what `kubectl run` and `kubectl debug` left behind, a day after it began and with an hour of notice.
# `unprotect: [bare]` only lets a rule take pods without an owner; `when` says to take no others.
apiVersion: podsweep.io/v1
kind: CleanupPolicy
namespaces: {exclude: ["kube-*"]}
rules:
  - name: still-running
    when: &debugging >-
      !has(object.metadata.ownerReferences) && (
        object.metadata.name.startsWith('node-debugger-') ||
        has(object.metadata.labels) && 'run' in object.metadata.labels)
    unprotect: [bare, localStorage]
    notice: 1h
    live: {age: 1d}
  - name: ended
    when: *debugging
    unprotect: [bare]
    finished: {after: 1h}
