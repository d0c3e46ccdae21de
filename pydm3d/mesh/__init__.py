"""Triangle meshes: seeding, deforming, remeshing, rasterizing, editing and measuring."""
