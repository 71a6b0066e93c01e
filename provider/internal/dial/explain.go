package dial

import (
	"errors"
	"io"
	"net"
	"strings"
)

const cut = "the connection was cut"

// socketErrors pairs what Go, gRPC and the system say with what it means. gRPC
// and proxies hand such errors on as text, so the text is all there is to go by.
var socketErrors = []struct{ sign, meaning string }{
	{"connection refused", "the port is closed"},
	{"actively refused", "the port is closed"},
	{"no route to host", "the host is out of reach"},
	{"host is down", "the host is out of reach"},
	{"unreachable", "the host is out of reach"},
	{"no such host", "the name does not resolve"},
	{"lookup ", "the name cannot be looked up"},
	{"i/o timeout", "no answer in time"},
	{"timed out", "no answer in time"},
	{"deadline exceeded", "no answer in time"},
	{"connection reset", cut},
	{"connection abort", cut},
	{"broken pipe", cut},
	{"closed network connection", cut},
	{"closed idle connection", cut},
	{"was closed", cut},
	{"forcibly closed", cut},
	{"is closing", cut},
	{"goaway", cut},
	{"RST_STREAM", cut},
	{"EOF", cut},
}

// Meaning words the text of a failed connection for an operator. It returns any
// other text as it is.
func Meaning(text string) string {
	for _, known := range socketErrors {
		if strings.Contains(text, known.sign) {
			return known.meaning
		}
	}
	return text
}

// Explain is the error's text, with its meaning in the place of a socket's error.
func Explain(err error) string {
	var socket *net.OpError
	switch text := err.Error(); {
	case errors.As(err, &socket):
		meaning := Meaning(socket.Err.Error())
		if proxy := new(net.OpError); errors.As(socket.Err, &proxy) && proxy.Op == "dial" {
			meaning = "reach the proxy: " + meaning
		}
		return strings.Replace(text, socket.Error(), meaning, 1)
	case errors.Is(err, io.ErrUnexpectedEOF):
		return strings.Replace(text, io.ErrUnexpectedEOF.Error(), cut, 1)
	case errors.Is(err, io.EOF):
		return strings.Replace(text, io.EOF.Error(), cut, 1)
	default:
		return text
	}
}
