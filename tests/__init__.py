"""The tests mirror pipeline/ and flows/."""
