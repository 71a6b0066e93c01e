package backup

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"hash"
	"hash/fnv"
)

// A snapshot is etcd's bbolt file followed by the SHA-256 of that file. A copy
// of the database lacks the hash; as a file is whole pages, its size tells.
const (
	sector = 512

	// bbolt starts with two meta pages. These offsets are within such a page.
	metaStart, metaPageSize, metaPages, metaTransaction, metaChecksum, metaEnd = 16, 24, 56, 64, 72, 80

	boltMagic   = 0xED0CDAED
	largestPage = 64 << 10
)

// UnusableError says what is wrong with a snapshot itself, or with the key for
// it. Trying again would not help.
type UnusableError struct{ Reason string }

func (e *UnusableError) Error() string { return e.Reason }

func unusable(format string, args ...any) error {
	return &UnusableError{Reason: fmt.Sprintf(format, args...)}
}

// checker judges a snapshot as it streams by.
type checker struct {
	size int64
	head []byte
	// hash covers all but tail, the last bytes so far, which may be the stated hash.
	hash hash.Hash
	tail []byte
}

func newChecker() *checker { return &checker{hash: sha256.New()} }

func (c *checker) Write(p []byte) (int, error) {
	c.size += int64(len(p))
	c.head = append(c.head, p[:min(len(p), largestPage+metaEnd-len(c.head))]...)
	c.tail = append(c.tail, p...)
	if settled := len(c.tail) - sha256.Size; settled > 0 {
		c.hash.Write(c.tail[:settled])
		c.tail = c.tail[:copy(c.tail, c.tail[settled:])]
	}
	return len(p), nil
}

func (c *checker) hashed() bool { return c.size%sector == sha256.Size }

// finish judges the whole. For a copy of a database it returns the hash that
// makes a snapshot of it.
func (c *checker) finish() (missing []byte, err error) {
	needed := c.statedSize()
	switch {
	case c.size == 0:
		return nil, unusable("it is empty")
	case needed == 0:
		return nil, unusable("it is not an etcd snapshot")
	case c.size < needed:
		return nil, unusable("it is cut short: it has %d bytes, and its header calls for %d", c.size, needed)
	case c.hashed() && !bytes.Equal(c.tail, c.hash.Sum(nil)):
		return nil, unusable("it is damaged: its content does not match its SHA-256")
	case c.hashed():
		return nil, nil
	case c.size%sector != 0:
		return nil, unusable("it is cut short: it does not end in a whole SHA-256")
	}
	c.hash.Write(c.tail)
	return c.hash.Sum(nil), nil
}

// statedSize is the size that the newer meta page claims, or zero if there is none.
func (c *checker) statedSize() int64 {
	first, ok := metaAt(c.head, 0)
	if !ok {
		return 0
	}
	if second, ok := metaAt(c.head, first.pageSize); ok && second.transaction > first.transaction {
		return second.pages * second.pageSize
	}
	return first.pages * first.pageSize
}

type meta struct{ pageSize, pages, transaction int64 }

func metaAt(head []byte, offset int64) (meta, bool) {
	if int64(len(head)) < offset+metaEnd {
		return meta{}, false
	}
	page, order, sum := head[offset:], binary.LittleEndian, fnv.New64a()
	sum.Write(page[metaStart:metaChecksum])
	found := meta{int64(order.Uint32(page[metaPageSize:])), int64(order.Uint64(page[metaPages:])), int64(order.Uint64(page[metaTransaction:]))}
	return found, order.Uint32(page[metaStart:]) == boltMagic && order.Uint64(page[metaChecksum:]) == sum.Sum64()
}
