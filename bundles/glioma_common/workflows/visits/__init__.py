"""One patient's visits: which masks are compared, how they are registered, and the endpoints."""
