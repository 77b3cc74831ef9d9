.PHONY: bench-photographs
bench: bench-photographs

# From scikit-image. In this order, the second validates and the last four test.
PHOTOGRAPHS = astronaut.png brick.png camera.png grass.png gravel.png hubble_deep_field.jpg ihc.png moon.png
ON_PHOTOGRAPHS = $(BIN)/proxlab -m experiment=photographs data.path=outputs/photographs/pictures logger=none overwrite=true

# A penalty is tuned for the last step, so each ADMM runs again to about where it reaches a gap of 1e-3.
bench-photographs: $(INSTALLED)
	mkdir -p outputs/photographs/pictures
	folder=$$($(BIN)/python -c 'import skimage.data; print(skimage.data.__path__[0])') && \
		cp $(PHOTOGRAPHS:%="$$folder"/%) outputs/photographs/pictures
	$(ON_PHOTOGRAPHS) out=outputs/photographs/runs/all
	$(ON_PHOTOGRAPHS) out=outputs/photographs/runs/admm solver=admm depth=45
	$(ON_PHOTOGRAPHS) out=outputs/photographs/runs/nested solver=nested_admm depth=13
	$(BIN)/proxlab-report runs=outputs/photographs/runs overwrite=true
	cd outputs/photographs/runs/report && cat photographs_time_to_accuracy.md photographs_payoff.md
