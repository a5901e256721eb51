# The container image, built with Go alone. docs/image.md says how to use it.
IMAGE ?= localhost/reroot:dev
IMAGE_ARCHS ?= amd64 arm64
IMAGE_DIR ?= dist/image

image_dir = $(if $(filter /%,$(firstword $(IMAGE_DIR))),,$(CURDIR)/)$(IMAGE_DIR)
image_binaries = $(foreach arch,$(IMAGE_ARCHS),'$(image_dir)/reroot-$(arch)')
image_tool = go run -C deploy/image . -tag '$(IMAGE)'

.PHONY: image image-push image-binaries

image: image-binaries ## Write the image to dist/image/reroot.tar
	$(image_tool) -o '$(image_dir)/reroot.tar' $(image_binaries)

image-push: image-binaries ## Push the image as IMAGE
	$(image_tool) -push $(image_binaries)

image-binaries:
	for arch in $(IMAGE_ARCHS); do \
	  CGO_ENABLED=0 GOOS=linux GOARCH=$$arch go build -trimpath -ldflags='-s -w' -o '$(IMAGE_DIR)'/reroot-$$arch ./cmd/reroot || exit; \
	done
