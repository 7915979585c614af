"""`check`: tries an install's permissions and admission."""
