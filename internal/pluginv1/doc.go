// Package pluginv1 is the plugin protocol. Its .pb.go files come from
// proto/chandler/plugin/v1/plugin.proto, by `buf generate`.
package pluginv1
