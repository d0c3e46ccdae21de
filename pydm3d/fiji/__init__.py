"""The bridge to Fiji, DM3D and TrackMate."""
