# Run `make` for the list of targets. CI calls the same ones.
.DEFAULT_GOAL := help

BIN := $(CURDIR)/bin

include .tools/tools.mk
