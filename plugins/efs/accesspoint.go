package efs

import (
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/efs/types"

	"github.com/chandler-storage/chandler/sdk"
)

// tagSize holds the claim's size in bytes, which EFS neither keeps nor enforces.
const tagSize = "chandler-size"

var tagValues = sdk.NameRule{Max: 256, Upper: true, Punctuation: "-._"}

type accessPoint struct {
	id, fileSystem string
	// directory is clean and absolute.
	directory string
	state     types.LifeCycleState
	gid       *int64
	stamp     sdk.Stamp
	size      int64
}

func accessPointOf(described types.AccessPointDescription) *accessPoint {
	tags := map[string]string{}
	for _, tag := range described.Tags {
		tags[aws.ToString(tag.Key)] = aws.ToString(tag.Value)
	}
	p := &accessPoint{
		id: aws.ToString(described.AccessPointId), fileSystem: aws.ToString(described.FileSystemId),
		directory: "/", state: described.LifeCycleState, stamp: sdk.StampOf(tags),
	}
	p.size, _ = strconv.ParseInt(tags[tagSize], 10, 64) // zero means not known
	if described.RootDirectory != nil {
		p.directory = path.Join("/", aws.ToString(described.RootDirectory.Path))
	}
	if described.PosixUser != nil {
		p.gid = described.PosixUser.Gid
	}
	return p
}

// holds reports whether other's directory is this one's, or lies in it.
func (p *accessPoint) holds(other *accessPoint) bool {
	return strings.HasPrefix(other.directory+"/", strings.TrimSuffix(p.directory, "/")+"/")
}

func (p *accessPoint) entry() sdk.Entry {
	return sdk.Entry{Volume: sdk.Volume{ID: p.id, Capacity: p.size}, Name: p.stamp.Name, Installation: p.stamp.Installation, Claim: p.stamp.Claim}
}

// tagsFor has the empty values too, so that one call replaces the whole of an older stamp.
func tagsFor(stamp sdk.Stamp, size int64) (tags []types.Tag) {
	values := map[string]string{tagSize: strconv.FormatInt(size, 10), sdk.TagNamespace: "", sdk.TagClaim: "", sdk.TagClaimUID: ""}
	maps.Copy(values, stamp.Tags(tagValues))
	for _, key := range slices.Sorted(maps.Keys(values)) {
		tags = append(tags, types.Tag{Key: &key, Value: new(values[key])})
	}
	return tags
}
