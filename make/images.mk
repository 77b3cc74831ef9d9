.PHONY: bench-photographs
bench: bench-photographs

# From scikit-image. In this order, the second validates and the last four test.
PHOTOGRAPHS = astronaut.png brick.png camera.png grass.png gravel.png hubble_deep_field.jpg ihc.png moon.png

bench-photographs: $(INSTALLED)
	mkdir -p outputs/photographs/pictures
	folder=$$($(BIN)/python -c 'import skimage.data; print(skimage.data.__path__[0])') && \
		cp $(PHOTOGRAPHS:%="$$folder"/%) outputs/photographs/pictures
	$(BIN)/proxlab -m experiment=photographs data.path=outputs/photographs/pictures logger=none \
		out=outputs/photographs/runs overwrite=true $(OVERRIDES)
	$(BIN)/proxlab-report runs=outputs/photographs/runs overwrite=true
	cd outputs/photographs/runs/report && cat photographs_time_to_accuracy.md photographs_payoff.md
