package engine

import (
	"context"
	"time"

	"github.com/chandler-storage/chandler/core/internal/audit"
)

// auditEvery counts findings for the metrics and the log. It never deletes: after
// the API's state is lost or restored, every volume looks like an orphan.
func (e *Engine) auditEvery(ctx context.Context, every time.Duration) {
	auditor := audit.Auditor{View: e.env.View, MinAge: min(every, audit.DefaultMinAge)}
	for wait := min(every, time.Minute); ; wait = every {
		select {
		case <-ctx.Done():
			return
		case <-time.After(wait):
		}
		results := map[string]map[audit.Kind]int{}
		for _, plugin := range e.plugins.All() {
			name := plugin.Config().Name
			if health := plugin.Status(); health.Up && !health.Can.List {
				continue
			}
			items, err := auditor.Audit(ctx, plugin)
			if err != nil {
				results[name] = nil
				if ctx.Err() == nil {
					e.env.Log.Warn("the audit failed", "backend", name, "error", err)
				}
				continue
			}
			counts := map[audit.Kind]int{}
			for _, item := range items {
				if item.IsFinding() {
					counts[item.Kind]++
				}
			}
			if results[name] = counts; len(counts) > 0 {
				e.env.Log.Warn("the backend and the API disagree; run `chandler audit`", "backend", name,
					"orphans", counts[audit.Orphan], "missing", counts[audit.Missing], "sizes", counts[audit.SizeDiffers])
			}
		}
		e.opts.Metrics.Audited(results)
	}
}
