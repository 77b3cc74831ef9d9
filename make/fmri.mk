.PHONY: bench-fmri bench-fmri-weight bench-fmri-network bench-tv2d
bench: bench-fmri bench-fmri-weight bench-fmri-network bench-tv2d

bench-fmri: $(PEERS)
	$(BIN)/python benchmarks/fmri_speed.py
	$(BIN)/python benchmarks/fmri_brain.py

# Needs the real scans: set PROXLAB_TEST_DATA.
bench-fmri-weight: $(INSTALLED)
	$(BIN)/python benchmarks/fmri_accuracy.py
	$(BIN)/python benchmarks/fmri_noise.py
	$(BIN)/python benchmarks/fmri_detections.py

bench-fmri-network: $(INSTALLED)
	$(BIN)/python benchmarks/fmri_network.py

bench-tv2d: $(PEERS)
	$(BIN)/python benchmarks/tv2d.py
