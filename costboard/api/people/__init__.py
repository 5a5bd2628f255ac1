"""Who may come in: users, tokens and the mappings of single sign-on."""
