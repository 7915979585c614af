"""The CEL expressions of `when`: compiling one, and answering it as an object is decoded."""
