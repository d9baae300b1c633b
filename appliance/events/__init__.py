"""The store of protocol records, drops and translations, and the searches over it."""
