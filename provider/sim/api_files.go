package sim

import (
	"archive/tar"
	"bufio"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/siderolabs/talos/pkg/machinery/api/common"
	"github.com/siderolabs/talos/pkg/machinery/api/machine"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// A machine's only files are its boot ID and what lies under /var/lib.
const bootIDPath = "/proc/sys/kernel/random/boot_id"

type dataStream = grpc.ServerStreamingServer[common.Data]

// stat fails for /var while EPHEMERAL is not mounted, whatever is on it.
func (b *boot) stat(operation, onMachine string) (fs.FileInfo, error) {
	info, err := os.Stat(b.m.path(onMachine))
	if err != nil || !read(b.m.sim, func() bool { return b.mounted }) {
		return nil, fmt.Errorf("%s %s: no such file or directory", operation, onMachine)
	}
	return info, nil
}

func (a machineAPI) Read(request *machine.ReadRequest, stream dataStream) error {
	if request.GetPath() == bootIDPath {
		return stream.Send(&common.Data{Bytes: []byte(a.id + "\n")})
	}

	info, err := a.stat("stat", request.GetPath())
	if err != nil {
		return status.Error(codes.NotFound, err.Error())
	}
	if info.IsDir() {
		return errors.New("path must be a regular file")
	}
	file, err := os.Open(a.m.path(request.GetPath()))
	if err != nil {
		return err
	}
	defer file.Close()

	_, err = io.Copy(dataWriter{stream}, file)
	return err
}

// List starts with the root itself, named ".".
func (a machineAPI) List(request *machine.ListRequest, stream machine.MachineService_ListServer) error {
	root := path.Clean("/" + request.GetRoot())
	if _, err := a.stat("lstat", root); err != nil {
		return err
	}

	depth := 1
	if request.GetRecurse() {
		depth = int(request.GetRecursionDepth())
	}
	return a.walk(root, func(relative string, info fs.FileInfo) error {
		kind := machine.ListRequest_REGULAR
		if info.IsDir() {
			kind = machine.ListRequest_DIRECTORY
		}
		tooDeep := depth > 0 && strings.Count(relative, "/") >= depth
		if tooDeep || (len(request.GetTypes()) > 0 && !slices.Contains(request.GetTypes(), kind)) {
			return nil
		}
		return stream.Send(&machine.FileInfo{
			Name: path.Join(root, relative), RelativeName: relative, IsDir: info.IsDir(),
			Size: info.Size(), Mode: uint32(info.Mode()), Modified: info.ModTime().Unix(),
		})
	})
}

// Copy streams a tar.gz. As on Talos, a failure arrives in a message's metadata.
func (a machineAPI) Copy(request *machine.CopyRequest, stream dataStream) error {
	root := request.GetRootPath()
	if !path.IsAbs(root) {
		return fmt.Errorf("path is not absolute %v", root)
	}

	rootInfo, err := a.stat("lstat", root)
	if err == nil {
		err = sendArchive(stream, func(archive *tar.Writer) error {
			return a.walk(root, func(relative string, info fs.FileInfo) error {
				if info.IsDir() {
					return archive.WriteHeader(&tar.Header{Typeflag: tar.TypeDir, Name: relative + "/", Mode: 0o700})
				}
				source := root
				if rootInfo.IsDir() {
					source = path.Join(root, relative)
				}
				file, err := os.Open(a.m.path(source))
				if err != nil {
					return err
				}
				defer file.Close()
				return addFile(archive, relative, info.Size(), file)
			})
		})
	}
	if err != nil {
		return stream.Send(&common.Data{Metadata: &common.Metadata{Error: err.Error()}})
	}
	return nil
}

// walk visits a tree by relative names. A root that is a file goes by its own name.
func (b *boot) walk(root string, visit func(relative string, info fs.FileInfo) error) error {
	top := b.m.path(root)

	return filepath.Walk(top, func(file string, info fs.FileInfo, err error) error {
		if err != nil {
			return nil // etcd has just removed it
		}
		relative, _ := filepath.Rel(top, file)
		if file == top && !info.IsDir() {
			relative = info.Name()
		}
		return visit(filepath.ToSlash(relative), info)
	})
}

func sendArchive(stream dataStream, fill func(*tar.Writer) error) error {
	buffer := bufio.NewWriterSize(dataWriter{stream}, 32<<10)
	compressor, _ := gzip.NewWriterLevel(buffer, gzip.BestSpeed)
	archive := tar.NewWriter(compressor)

	return errors.Join(fill(archive), archive.Close(), compressor.Close(), buffer.Flush())
}

func addFile(archive *tar.Writer, name string, size int64, content io.Reader) error {
	if err := archive.WriteHeader(&tar.Header{Name: name, Size: size, Mode: 0o600, ModTime: time.Now()}); err != nil {
		return err
	}
	_, err := io.CopyN(archive, content, size)
	return err
}

type dataWriter struct{ stream dataStream }

func (w dataWriter) Write(p []byte) (int, error) {
	return len(p), w.stream.Send(&common.Data{Bytes: slices.Clone(p)})
}
