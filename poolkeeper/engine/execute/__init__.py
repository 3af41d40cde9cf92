"""Running one step on a worker: guards, retries and fencing."""
