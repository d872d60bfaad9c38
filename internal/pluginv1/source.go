package pluginv1

// Sources cross the wire in both directions, so both ends convert them. These
// types mirror those of package sdk, which cannot be imported here; Go converts
// between the two, and stops compiling if they ever differ.

// PlainSource is one of [HostPath], [NFS], [Block] and [CSI].
type PlainSource interface{ Proto() *Source }

// HostPath mirrors sdk.HostPath.
type HostPath struct{ Path string }

// NFS mirrors sdk.NFS.
type NFS struct{ Server, Path string }

// Block mirrors sdk.Block.
type Block struct{ FSType string }

// CSI mirrors sdk.CSI.
type CSI struct {
	Driver, Handle, FSType string
	Attributes             map[string]string
}

// Proto returns the message.
func (s HostPath) Proto() *Source {
	return &Source{Kind: &Source_HostPath{&HostPathSource{Path: s.Path}}}
}

// Proto returns the message.
func (s NFS) Proto() *Source {
	return &Source{Kind: &Source_Nfs{&NfsSource{Server: s.Server, Path: s.Path}}}
}

// Proto returns the message.
func (s Block) Proto() *Source {
	return &Source{Kind: &Source_Block{&BlockSource{FsType: s.FSType}}}
}

// Proto returns the message.
func (s CSI) Proto() *Source {
	return &Source{Kind: &Source_Csi{&CsiSource{Driver: s.Driver, Handle: s.Handle, FsType: s.FSType, Attributes: s.Attributes}}}
}

// Plain returns the source, or nil if it is unset or of a kind from a later version.
func (x *Source) Plain() PlainSource {
	switch k := x.GetKind().(type) {
	case *Source_HostPath:
		return HostPath{Path: k.HostPath.GetPath()}
	case *Source_Nfs:
		return NFS{Server: k.Nfs.GetServer(), Path: k.Nfs.GetPath()}
	case *Source_Block:
		return Block{FSType: k.Block.GetFsType()}
	case *Source_Csi:
		return CSI{Driver: k.Csi.GetDriver(), Handle: k.Csi.GetHandle(), FSType: k.Csi.GetFsType(), Attributes: k.Csi.GetAttributes()}
	}
	return nil
}
