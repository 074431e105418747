#!/usr/bin/env bash
# Assembles examples/android and the result of `make aar` into build/android/sample.apk, with Debian's tools alone and a
# throwaway key. It shows that the sample compiles and packs. Those tools do not desugar, or merge manifests, so the app
# to install is the one that Gradle builds.
source "$(dirname "$0")/common.sh"
source scripts/kotlin.sh
source scripts/android_api.sh
fetch_android_tools

app=examples/android/app/src/main out=$PWD/build/android/apk library=build/android/aar
rm -rf "$out"
mkdir -p "$out/root"

step "Linking resources"
sed 's/<manifest /&package="dev.lapilli.sample" /' "$app/AndroidManifest.xml" >"$out/AndroidManifest.xml"
aapt2 compile --dir "$app/res" -o "$out/resources.zip"
aapt2 link -I /usr/share/android-framework-res/framework-res.apk --manifest "$out/AndroidManifest.xml" \
    --min-sdk-version 28 --target-sdk-version 29 --java "$out/java" -o "$out/unaligned.apk" "$out/resources.zip"

step "Compiling the sample"
javac --release 8 -d "$out/resource-classes" "$out/java/dev/lapilli/sample/R.java"
compile "$out/classes" "$android_jar:$library/classes.jar:$out/resource-classes" "$app/kotlin"
for jar in "${runtime[@]}" "$PWD/$library/classes.jar"; do (cd "$out/classes" && jar --extract --file "$jar"); done
rm -r "$out/classes/META-INF"
java -XX:TieredStopAtLevel=1 -cp "$android_tools/usr/share/java/com.android.dx.jar" com.android.dx.command.Main \
    --dex --min-sdk-version=28 --no-optimize --output="$out/root/classes.dex" "$out/classes" "$out/resource-classes"

step "Packing and signing"
cp -r "$library/jni" "$out/root/lib"
# Without entries for folders, since apksigner would drop them and so move what has been aligned.
(cd "$out/root" && jar --update --file "$out/unaligned.apk" --no-manifest --no-compress classes.dex lib/*/*)
zipalign 16384 "$out/unaligned.apk" "$out/aligned.apk" # the native library is mapped from the APK
keytool -genkeypair -keystore "$out/key" -storepass throwaway -keyalg RSA -dname CN=Sample 2>/dev/null
apksigner sign --ks "$out/key" --ks-pass pass:throwaway --out build/android/sample.apk "$out/aligned.apk"
step "Built build/android/sample.apk"
