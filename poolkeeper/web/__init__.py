"""The HTTP server: the API, the page that uses it, the calendar feed and metrics."""
