package rescue

import (
	"bytes"
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"sync"
	"syscall"
	"testing/fstest"
)

const (
	diskDevice = "/dev/sda"
	nullDevice = "/dev/null"
)

// files is the rescue system's RAM disk. As on Linux, writing to a device that
// does not exist makes a plain file.
type files struct {
	mu      sync.Mutex
	content map[string][]byte
}

func absolute(name string) string { return path.Join("/", name) }

func missing(name string) error { return &fs.PathError{Op: "open", Path: name, Err: syscall.ENOENT} }

func (f *files) read(name string) ([]byte, error) {
	f.mu.Lock()
	defer f.mu.Unlock()

	switch absolute(name) {
	case nullDevice:
		return nil, nil
	case "/dev/zero", diskDevice:
		return make([]byte, 512), nil
	}
	data, ok := f.content[absolute(name)]
	if !ok {
		return nil, missing(name)
	}
	return data, nil
}

func (f *files) remove(name string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	delete(f.content, absolute(name))
}

func (f *files) stat(name string) (fs.FileInfo, error) {
	data, err := f.read(name)
	entry := &fstest.MapFile{Data: data, Mode: 0o644}
	switch absolute(name) {
	case "/", "/tmp", "/root", "/dev":
		entry.Mode, err = fs.ModeDir|0o755, nil
	case diskDevice:
		entry.Mode = fs.ModeDevice | 0o660
	}
	if err != nil {
		return nil, err
	}
	return fstest.MapFS{"entry": entry}.Stat("entry")
}

// write replaces a file's content. The disk boots only if it gets a whole image.
func (sh *shell) write(name string, data []byte) {
	switch absolute(name) {
	case nullDevice:
	case diskDevice:
		if len(data) > 0 {
			sh.Server.Overwrite(decodeImage(data))
		}
	default:
		sh.files.mu.Lock()
		defer sh.files.mu.Unlock()
		sh.files.content[absolute(name)] = bytes.Clone(data)
	}
}

// open serves the shell's redirections.
func (sh *shell) open(_ context.Context, name string, flag int, _ os.FileMode) (io.ReadWriteCloser, error) {
	data, err := sh.files.read(name)
	if flag&(os.O_WRONLY|os.O_RDWR) == 0 {
		return &openFile{Reader: bytes.NewReader(data)}, err
	}

	file := &openFile{Reader: bytes.NewReader(nil), save: func(data []byte) { sh.write(name, data) }}
	if flag&os.O_APPEND != 0 {
		file.written = bytes.Clone(data)
	}
	file.save(file.written)
	return file, nil
}

type openFile struct {
	*bytes.Reader

	written []byte
	save    func([]byte)
}

func (f *openFile) Write(p []byte) (int, error) {
	if f.save == nil || len(f.written)+len(p) > maxData {
		return 0, errors.New("cannot write")
	}
	f.written = append(f.written, p...)
	f.save(f.written)
	return len(p), nil
}

func (f *openFile) Close() error { return nil }
