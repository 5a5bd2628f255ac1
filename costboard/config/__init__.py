"""Configuration as code: one YAML file that declares the set-up, and making the database match it."""
