"""What only the command line needs: settings, run folders, and the steps of fit, test and cross-validation."""
