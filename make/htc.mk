# The Helsinki Tomography Challenge. HTC is a folder with the challenge's teaching files.
export HTC ?= datasets/htc2022

.PHONY: htc weights-htc

htc: JOBS ?= 1
htc: $(INSTALLED) | $(HTC)
	$(BIN)/proxlab -m experiment=htc data.path="$(HTC)" $(PARALLEL) out=outputs/$@ $(OVERRIDES)
	$(BIN)/proxlab -m experiment=htc_baselines data.path="$(HTC)" $(PARALLEL) out=outputs/$@_baselines $(OVERRIDES)
	$(BIN)/proxlab-report runs=outputs/$@ overwrite=true
	$(BIN)/proxlab-report runs=outputs/$@_baselines overwrite=true

# It takes an hour, and needs no files. TRAINING adds overrides.
weights-htc: $(INSTALLED)
	$(BIN)/proxlab experiment=train_htc out=outputs/$@ $(TRAINING)
	cp outputs/$@/model.ckpt $(WEIGHTS)/htc.ckpt
