"""Time every command, API route, chat reply and view of the page, on a small and a large input.

Redis, the worker, the server and Chromium are real. The pool is simulated, and Slack is a stand-in.

Run it as: python -m benchmarks.wide
"""
