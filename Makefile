# The tools that only maintainers need are built into .cache/tools, so that go.mod stays the product's.
TOOLS := $(CURDIR)/.cache/tools
export PATH := $(TOOLS):$(PATH)

PLUGINS := $(notdir $(wildcard plugins/*/cmd/chandler-plugin-* examples/*/cmd/chandler-plugin-*))

.PHONY: build demo test test-e2e soak lint generate check-generated clean FORCE

build: bin/chandler $(addprefix bin/,$(PLUGINS))

bin/chandler: FORCE
	go build -o $@ ./core/cmd/chandler

bin/chandler-plugin-%: FORCE
	go build -o $@ ./$(wildcard plugins/$*/cmd/$(@F) examples/$*/cmd/$(@F))

demo: bin/chandler bin/chandler-plugin-hostpath
	@examples/demo/run.sh

test:
	go test ./...

clean:
	rm -rf bin dist
