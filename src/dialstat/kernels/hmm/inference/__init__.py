"""The recursions over sequences: filtering, smoothing, decoding and sampling."""
