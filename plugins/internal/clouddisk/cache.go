package clouddisk

import "sync"

// Cache keeps answers that do not change, such as a machine type's limits.
type Cache[K comparable, V any] struct {
	mu    sync.Mutex
	known map[K]V
}

// Get returns the key's value. Callers that arrive together wait for one fetch.
func (c *Cache[K, V]) Get(key K, fetch func() (V, error)) (V, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if value, ok := c.known[key]; ok {
		return value, nil
	}
	value, err := fetch()
	if err == nil {
		if c.known == nil {
			c.known = map[K]V{}
		}
		c.known[key] = value
	}
	return value, err
}
