package cli

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/chandler-storage/chandler/core/internal/kube"
	"github.com/chandler-storage/chandler/core/internal/operate"
	"github.com/chandler-storage/chandler/core/internal/record"
	"github.com/chandler-storage/chandler/core/internal/standalone/kinds"
)

func init() { register(newRestoreCommand) }

func newRestoreCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "restore VOLUME [--as NAMESPACE/NAME] | --all",
		Short: "Give a released volume back to a claim, with its data",
		Long: `Give a volume whose claim was deleted to a claim of the same name, or to the one
named by --as. The claim is made if it does not exist.

With --all, pair up the claims and volumes of a cluster that was restored from an export.`,
		Args: cobra.MaximumNArgs(1),
	}
	flags, wait := a.installationFlags(cmd), addWaitFlags(cmd, true, "wait until the claims are bound; turn off with --wait=false")
	as := cmd.Flags().String("as", "", "the claim to give it to, as `NAMESPACE/NAME` (default: the one it had)")
	all := cmd.Flags().Bool("all", false, "pair every volume with the claim that still names it")
	cmd.ValidArgsFunction = flags.completeNames(kinds.Volume)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if *all == (len(args) == 1) || *all && *as != "" {
			return usageErrorf("give either a volume, or --all by itself")
		}
		ctx := cmd.Context()
		in, err := flags.open(ctx, false)
		if err != nil {
			return err
		}
		target, err := parseClaimName("--as", *as, in.namespace)
		if err != nil {
			return err
		}
		names := in.unpaired()
		if *all {
			defer a.noteUnclaimedCopies(in, names)
		} else if names, err = oneVolume(args[0]); err != nil {
			return err
		}
		return a.restore(ctx, in, names, target, wait)
	}
	return cmd
}

func oneVolume(arg string) ([]string, error) {
	name, err := volumeName(arg)
	return []string{name}, err
}

func (in *installation) unpaired() []string {
	var names []string
	for _, volume := range operate.Unpaired(in.view) {
		names = append(names, volume.Name)
	}
	return names
}

func (a *app) restore(ctx context.Context, in *installation, names []string, target types.NamespacedName, wait *waitFlags) error {
	var claims []*kube.Claim
	var failures []error
	for _, name := range names {
		claim, err := operate.Restore(ctx, in.view, name, target)
		if err != nil {
			failures = append(failures, err)
			continue
		}
		claims = append(claims, claim)
		fmt.Fprintf(a.stdout, "volume %s restored to claim %s\n", name, kube.Key(claim))
	}
	return errors.Join(joinSome(failures), a.awaitBound(ctx, in, wait, claims...))
}

// awaitBound waits for claims that have just been given a volume, and may be Lost until the binder sees it.
func (a *app) awaitBound(ctx context.Context, in *installation, wait *waitFlags, claims ...*kube.Claim) error {
	if !wait.wanted || len(claims) == 0 {
		return nil
	}
	bound := goal{state: "bound", reached: func(ref objectRef, obj kinds.Object) (bool, error) {
		if claim, ok := obj.(*kube.Claim); ok && claim.Status.Phase == corev1.ClaimLost {
			return false, nil
		}
		return isBound(ref, obj)
	}}
	for _, claim := range claims {
		bound.refs = append(bound.refs, refTo(kinds.Claim, claim))
	}
	_, err := a.await(ctx, in.client, wait.timeout, bound)
	return err
}

func (a *app) noteUnclaimedCopies(in *installation, paired []string) {
	if len(paired) == 0 {
		fmt.Fprintln(a.stderr, "No claim and volume need pairing.")
	}
	for _, volume := range in.view.Volumes.All() {
		cluster := volume.Annotations[record.Cluster]
		if cluster != "" && cluster != in.report.Cluster && kube.ClaimUID(volume) != "" && in.view.Claims.Cached(kube.ClaimKey(volume)) == nil {
			fmt.Fprintf(a.stderr, "Volume %s stays held, as there is no claim %s; 'chandler restore %[1]s' makes one.\n", volume.Name, kube.ClaimKey(volume))
		}
	}
}
