package conformance

import (
	"encoding/xml"
	"fmt"
	"io"
	"time"
)

type junitSuite struct {
	XMLName  xml.Name    `xml:"testsuite"`
	Name     string      `xml:"name,attr"`
	Tests    int         `xml:"tests,attr"`
	Failures int         `xml:"failures,attr"`
	Errors   int         `xml:"errors,attr"`
	Skipped  int         `xml:"skipped,attr"`
	Time     string      `xml:"time,attr"`
	Cases    []junitCase `xml:"testcase"`
}

type junitCase struct {
	Name    string     `xml:"name,attr"`
	Class   string     `xml:"classname,attr"`
	Time    string     `xml:"time,attr"`
	Failure *junitNote `xml:"failure"`
	Skipped *junitNote `xml:"skipped"`
}

type junitNote struct {
	Message string `xml:"message,attr"`
	Text    string `xml:",chardata"`
}

// Tally counts the results that failed and those that were skipped.
func Tally(results []Result) (failed, skipped int) {
	for _, result := range results {
		if result.Failure != "" {
			failed++
		} else if result.Skipped != "" {
			skipped++
		}
	}
	return failed, skipped
}

// WriteJUnit writes the results as the JUnit XML that CI systems read.
func WriteJUnit(w io.Writer, name string, results []Result) error {
	seconds := func(d time.Duration) string { return fmt.Sprintf("%.3f", d.Seconds()) }
	suite := junitSuite{Name: name, Tests: len(results)}
	suite.Failures, suite.Skipped = Tally(results)
	var total time.Duration
	for _, result := range results {
		c := junitCase{Name: result.Rule.Name, Class: name, Time: seconds(result.Elapsed)}
		if result.Failure != "" {
			c.Failure = &junitNote{Message: result.Failure, Text: result.Explain()}
		} else if result.Skipped != "" {
			c.Skipped = &junitNote{Message: result.Skipped}
		}
		suite.Cases = append(suite.Cases, c)
		total += result.Elapsed
	}
	suite.Time = seconds(total)
	text, err := xml.MarshalIndent(struct {
		XMLName xml.Name `xml:"testsuites"`
		Suite   junitSuite
	}{Suite: suite}, "", "  ")
	if err == nil {
		_, err = fmt.Fprintf(w, "%s%s\n", xml.Header, text)
	}
	return err
}
