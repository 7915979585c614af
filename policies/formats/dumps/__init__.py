"""Splits what `kubectl get -o json` or `-o yaml` wrote into each object's kind and JSON."""
