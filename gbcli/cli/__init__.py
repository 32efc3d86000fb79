"""One thin file for each command. All printing lives here, and heavy imports happen inside the commands."""
