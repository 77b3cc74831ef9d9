LODOPAB ?= datasets/lodopab
LODOPAB_FILES ?= ground_truth_*.zip
LODOPAB_RECORD ?= https://zenodo.org/api/records/3384092
export CHEST ?= datasets/chest
WEIGHTS := src/proxlab/weights

.PHONY: lodopab weights-ellipses weights-chest weights-general weights-ellipses-lipschitz bench-radon bench-ffpn bench-ct-training bench-reconstruct bench-imaging
.PHONY: bench-scans bench-beamline bench-rings bench-general
bench: bench-radon bench-ffpn bench-reconstruct bench-imaging bench-beamline bench-rings bench-general

# LODOPAB_FILES='*.zip' adds the sinograms, which only data.observed=true reads.
lodopab: $(INSTALLED)
	$(BIN)/python -m proxlab.data.imaging.lodopab_download "$(LODOPAB)" "$(LODOPAB_FILES)" "$(LODOPAB_RECORD)"

# The test data hold other scans beside these three collections.
datasets/chest:
	mkdir -p $@.part
	cp -R $(addprefix "$(or $(PROXLAB_TEST_DATA),../shared)"/data/ct/,tcga_lung lidc_idri lung_pet_ct_dx) $@.part
	mv $@.part $@

# Each trains into outputs/, where a broken run resumes, and then replaces the shipped file.
weights-ellipses: $(INSTALLED)
	$(BIN)/proxlab experiment=train_ellipses out=outputs/$@
	cp outputs/$@/model.ckpt $(WEIGHTS)/ellipses.ckpt

weights-chest: $(INSTALLED) | $(CHEST)
	$(BIN)/proxlab experiment=train_chest data.path="$(CHEST)" out=outputs/$@
	cp outputs/$@/model.ckpt $(WEIGHTS)/chest.ckpt

# TRAINING adds overrides.
weights-general: $(INSTALLED) | $(CHEST)
	$(BIN)/proxlab experiment=train_general data.path="$(CHEST)" out=outputs/$@ $(TRAINING)
	cp outputs/$@/model.ckpt $(WEIGHTS)/general.ckpt

weights-ellipses-lipschitz: $(INSTALLED)
	$(BIN)/proxlab data=ellipses solver=ffpn_lipschitz out=outputs/$@
	cp outputs/$@/model.ckpt $(WEIGHTS)/ellipses_lipschitz.ckpt

bench-radon: $(PEERS)
	$(BIN)/python benchmarks/radon.py

bench-imaging: $(INSTALLED)
	$(BIN)/python benchmarks/imaging.py

# The rest need the real data: set PROXLAB_TEST_DATA.
bench-ffpn: $(INSTALLED) | $(CHEST)
	$(BIN)/python benchmarks/ffpn.py

bench-ct-training: $(INSTALLED) | $(CHEST)
	$(BIN)/python benchmarks/ct_training.py

bench-reconstruct: $(INSTALLED)
	$(BIN)/python benchmarks/reconstruct.py

bench-beamline: $(PEERS)
	$(BIN)/python benchmarks/beamline.py

bench-rings: $(PEERS)
	$(BIN)/python benchmarks/rings.py

bench-general: $(PEERS)
	$(BIN)/python benchmarks/general.py

# It draws docs/scans.jpg and docs/measured.jpg again.
bench-scans: $(INSTALLED)
	$(BIN)/python benchmarks/scans.py
