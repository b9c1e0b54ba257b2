//go:build !unix

package main

func allowBackgroundReads() {}
