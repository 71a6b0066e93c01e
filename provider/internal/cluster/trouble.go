package cluster

// BootFailure is why a boot has stopped short of the services. It is zero if nothing shows that it has.
type BootFailure struct {
	// Volume is the volume that failed, or else Task the task, such as writeUserFiles.
	Volume, Task string
	// Words is Talos's error, without secrets.
	Words string
	// Lasting is set if only another config or a wipe can cure it.
	Lasting bool
}

// Diagnostic is one of Talos's own warnings.
type Diagnostic struct {
	ID, Message string
}
