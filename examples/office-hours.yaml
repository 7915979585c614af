# Evicts crash loops only while somebody is there to watch, and week-old pods only at night.
apiVersion: podsweep.io/v1
kind: CleanupPolicy
namespaces: {exclude: ["kube-*"]}
rules:
  - name: crash-loops
    schedule: {cron: "0 9 * * 1-5", for: 8h, timeZone: Europe/Berlin}
    live: {states: [CrashLoopBackOff], restarts: 20, after: 30m}
  - name: weekly-restart
    selector: {matchLabels: {restart: weekly}}
    schedule: {cron: "0 2 * * *", for: 3h, timeZone: Europe/Berlin}
    live: {age: 7d}
