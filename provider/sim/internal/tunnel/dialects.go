package tunnel

import (
	"bufio"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"net/http"
	"strconv"
)

// A dialect is how a client names its target and hears the verdict.
type dialect struct {
	readTarget       func(*bufio.Reader, io.Writer) (string, error)
	granted, refused []byte
}

var httpConnect = dialect{
	readTarget: readConnect,
	granted:    []byte("HTTP/1.1 200 OK\r\n\r\n"),
	refused:    []byte("HTTP/1.1 502 Bad Gateway\r\nContent-Length: 0\r\n\r\n"),
}

func readConnect(r *bufio.Reader, w io.Writer) (string, error) {
	request, err := http.ReadRequest(r)
	if err != nil {
		return "", err
	}
	if request.Method != http.MethodConnect {
		_, _ = io.WriteString(w, "HTTP/1.1 405 Method Not Allowed\r\nContent-Length: 0\r\n\r\n")
		return "", errors.New("only CONNECT is served")
	}
	return request.Host, nil
}

// From RFC 1928.
const (
	socksVersion = 5
	socksNoAuth  = 0
	socksConnect = 1

	socksIPv4 = 1
	socksName = 3
	socksIPv6 = 4

	socksSucceeded = 0
	socksRefused   = 5
)

var socks5 = dialect{
	readTarget: readSOCKS,
	granted:    []byte{socksVersion, socksSucceeded, 0, socksIPv4, 0, 0, 0, 0, 0, 0},
	refused:    []byte{socksVersion, socksRefused, 0, socksIPv4, 0, 0, 0, 0, 0, 0},
}

func readSOCKS(r *bufio.Reader, w io.Writer) (string, error) {
	var err error
	take := func(n int) []byte {
		field := make([]byte, n)
		if err == nil {
			_, err = io.ReadFull(r, field)
		}
		return field
	}

	take(int(take(2)[1])) // the methods on offer
	if err == nil {
		_, err = w.Write([]byte{socksVersion, socksNoAuth})
	}

	header := take(4)
	var host string
	switch header[3] {
	case socksIPv4:
		host = net.IP(take(net.IPv4len)).String()
	case socksIPv6:
		host = net.IP(take(net.IPv6len)).String()
	case socksName:
		host = string(take(int(take(1)[0])))
	}
	port := binary.BigEndian.Uint16(take(2))

	if err == nil && (header[1] != socksConnect || host == "") {
		err = errors.New("only CONNECT is served")
	}
	return net.JoinHostPort(host, strconv.Itoa(int(port))), err
}
