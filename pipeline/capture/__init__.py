"""People in metres, from the poses that several calibrated cameras see."""
