# Each target makes its own virtual environment, and installs into it all that it needs.
PYTHON ?= python3

.PHONY: demo test lint bench picture clean

demo: .venv-demo/ready
	mkdir -p build
	.venv-demo/bin/python examples/make_trace.py build/unet.csv
	.venv-demo/bin/onert-backend plan build/unet.csv -o build/plan.json --html build/report.html
	.venv-demo/bin/onert-backend check build/plan.json --backend cpu-numba
	.venv-demo/bin/python examples/make_model.py build/gestures.tflite
	.venv-demo/bin/onert-backend optimize build/gestures.tflite -o build/gestures.h --target cortex-m4 --overlap
	.venv-demo/bin/onert-backend check build/gestures.h
	.venv-demo/bin/python examples/make_model.py build/classifier.tflite --float
	.venv-demo/bin/python examples/make_photos.py build/photos
	.venv-demo/bin/onert-backend train build/classifier.tflite build/photos/train -o build/fruit.tflite --new-head --std 255 --capacity 2MB --validate build/photos/test

test: .venv/ready
	.venv/bin/pytest $(ARGS)

lint: .venv/ready
	.venv/bin/ruff check
	.venv/bin/ruff format --check
	.venv/bin/mypy
	.venv/bin/lint-imports

bench: .venv/ready
	.venv/bin/pip install --quiet --editable '.[bench]'
	.venv/bin/pytest bench --benchmark-columns=min,median,rounds $(ARGS)

picture: .venv/ready
	.venv/bin/python docs/make_picture.py

clean:
	rm -rf .venv .venv-demo build dist

.venv-demo/ready: pyproject.toml
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/pip install --quiet --editable .
	touch $@

.venv/ready: pyproject.toml
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/pip install --quiet torch==2.13.0
	$(@D)/bin/pip install --quiet torch==2.13.0 --editable '.[test,lint]'
	touch $@
