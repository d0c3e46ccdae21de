"""The U-Net: its architecture, model files, training and prediction."""
