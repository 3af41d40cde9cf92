"""The loop's work: it asks `schedule` what happens next, stores that, and hands it to the workers."""
