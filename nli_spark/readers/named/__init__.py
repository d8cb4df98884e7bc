"""One reader for each named corpus. Each module has `recognises(listing)` and `layout(listing, options)`."""
