"""What happens next. These functions read only their arguments, and the calendars."""
