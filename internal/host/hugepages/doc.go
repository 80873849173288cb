// Package hugepages asks for large pages, which make a large mapping quicker to fill and to read.
package hugepages
