"""An operator for the roles and databases of one PostgreSQL server."""
