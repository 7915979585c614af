"""A real, throwaway control plane on loopback, for the demo. The tests build on it."""
