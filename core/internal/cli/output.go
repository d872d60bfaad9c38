package cli

import (
	"encoding/json"
	"errors"
	"io"
	"strings"
	"text/tabwriter"

	"github.com/spf13/cobra"
	"sigs.k8s.io/yaml"
)

// outputFormat is the value of -o. Empty means text for people.
type outputFormat string

const (
	outputText outputFormat = ""
	outputJSON outputFormat = "json"
	outputYAML outputFormat = "yaml"
)

// outputFlag adds -o to cmd.
func outputFlag(cmd *cobra.Command) *outputFormat {
	format := new(outputFormat)
	cmd.Flags().VarP(format, "output", "o", "print as json or yaml")
	completeFlag(cmd, "output", cobra.FixedCompletions([]string{"json", "yaml"}, cobra.ShellCompDirectiveNoFileComp))
	return format
}

func completeFlag(cmd *cobra.Command, name string, complete cobra.CompletionFunc) {
	if err := cmd.RegisterFlagCompletionFunc(name, complete); err != nil {
		panic(err) // cmd has no such flag
	}
}

func (f *outputFormat) String() string { return string(*f) }
func (f *outputFormat) Type() string   { return "FORMAT" }

func (f *outputFormat) Set(value string) error {
	*f = outputFormat(strings.ToLower(value))
	if *f != outputJSON && *f != outputYAML {
		return errors.New("use json or yaml")
	}
	return nil
}

// structured reports whether JSON or YAML was asked for.
func (f *outputFormat) structured() bool { return *f != outputText }

// print writes value, by its json tags, as YAML if that was asked for and as JSON otherwise.
func (f *outputFormat) print(w io.Writer, value any) error {
	if *f == outputYAML {
		text, err := yaml.Marshal(value)
		if err != nil {
			return err
		}
		_, err = w.Write(text)
		return err
	}
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	return encoder.Encode(value)
}

// newTable aligns tab-separated cells as kubectl does. Flush it when done.
func newTable(w io.Writer) *tabwriter.Writer { return tabwriter.NewWriter(w, 6, 4, 3, ' ', 0) }
